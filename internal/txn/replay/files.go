package replay

import (
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"iter"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	binlog "github.com/go-mysql-org/go-mysql/replication"
)

// span is some whole events of a log file.
type span struct {
	file       string
	start, end int64
	// format is the file's first event, which says how to read the others.
	format []byte
}

func (s span) compare(other span) int {
	return cmp.Or(cmp.Compare(number(s.file), number(other.file)), cmp.Compare(s.start, other.start))
}

// number is 42 for binlog.000042, and 0 for a name that is no log file's.
func number(file string) int {
	n, _ := strconv.Atoi(strings.TrimPrefix(filepath.Ext(file), "."))
	return n
}

// listFiles lists, in order, the log files that lead up to first with no gap, and all that follow.
func listFiles(dir, first string) ([]string, error) {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return nil, err
	}
	var files []string
	for _, entry := range entries {
		name := entry.Name()
		if number(name) > 0 && strings.TrimSuffix(name, filepath.Ext(name)) == strings.TrimSuffix(first, filepath.Ext(first)) {
			files = append(files, name)
		}
	}
	if !slices.Contains(files, first) {
		return nil, fmt.Errorf("%s lacks %s, in which the dump was taken", dir, first)
	}
	slices.SortFunc(files, func(a, b string) int { return cmp.Compare(number(a), number(b)) })
	start := slices.Index(files, first)
	for start > 0 && number(files[start-1]) == number(files[start])-1 {
		start--
	}
	return files[start:], nil
}

// transaction is the events from one GTID to the next, or one event outside any transaction.
type transaction struct {
	span
	housekeeping bool
	// xid is from its XA END. Prepares or finishes is the XID of the branch that it prepares, or commits or rolls back.
	xid, prepares, finishes string
	// whole is set while its last event is one that can end a transaction.
	whole bool
}

func (t *transaction) take(event *binlog.BinlogEvent) {
	t.whole = false
	switch e := event.Event.(type) {
	case *binlog.TransactionPayloadEvent:
		for _, inner := range e.Events {
			t.take(inner)
		}
	case *binlog.XIDEvent:
		t.whole = true
	case *binlog.QueryEvent:
		switch words := strings.SplitN(string(e.Query), " ", 3); {
		case len(words) < 3 || words[0] != "XA":
			t.whole = words[0] != "BEGIN"
		case words[1] == "END":
			t.xid = words[2]
		case words[1] == "COMMIT", words[1] == "ROLLBACK":
			t.finishes, t.whole = words[2], true
		}
	case *binlog.GenericEvent:
		t.whole = event.Header.EventType == binlog.XA_PREPARE_LOG_EVENT
		if onePhase := []byte{1}; t.whole && !bytes.HasPrefix(e.Data, onePhase) {
			t.prepares = t.xid
		}
	}
}

// transactions yields those of log files. The last file may end within one, as a copy of a live log does.
func transactions(dir string, files []string) iter.Seq2[transaction, error] {
	return func(yield func(transaction, error) bool) {
		r := reader{yield: yield, rotated: true}
		for i, file := range files {
			if i > 0 && number(file) != number(files[i-1])+1 {
				yield(transaction{}, fmt.Errorf("%s lacks the log file after %s", dir, files[i-1]))
				return
			}
			if err := r.read(dir, file); err != nil && !r.stopped {
				yield(transaction{}, fmt.Errorf("%s: %w", file, err))
				return
			} else if r.stopped {
				return
			}
		}
	}
}

type reader struct {
	yield   func(transaction, error) bool
	stopped bool
	current transaction
	// rotated is set while the last event is the one that leads to the next file.
	rotated bool
}

func (r *reader) read(dir, name string) error {
	file, err := os.Open(filepath.Join(dir, name))
	if err != nil {
		return err
	}
	defer file.Close()
	in := bufio.NewReader(file)
	magic := make([]byte, len(binlog.BinLogFileHeader))
	if _, err := io.ReadFull(in, magic); err != nil || !bytes.Equal(magic, binlog.BinLogFileHeader) {
		return errors.New("it is no binary log, or is encrypted; copy it with mysqlbinlog --read-from-remote-server --raw")
	}
	parser := binlog.NewBinlogParser()
	parser.SetRowsEventDecodeFunc(func(*binlog.RowsEvent, []byte) error { return nil })
	r.current = transaction{span: span{file: name, end: int64(len(magic))}, housekeeping: true}
	for ended := false; !ended && !r.stopped; {
		var event *binlog.BinlogEvent
		ended, err = parser.ParseSingleEvent(in, func(e *binlog.BinlogEvent) error { event = e; return nil })
		if err != nil {
			if _, err := in.Peek(1); err != io.EOF {
				// The parser's own text quotes the rows.
				return fmt.Errorf("the event at %d cannot be decoded; take another copy of the file", r.current.end)
			}
			break
		}
		if event != nil {
			if err := r.take(event); err != nil {
				return err
			}
		}
	}
	if r.current.whole {
		r.flush()
	}
	return nil
}

func (r *reader) take(event *binlog.BinlogEvent) error {
	switch event.Header.EventType {
	case binlog.GTID_EVENT, binlog.ANONYMOUS_GTID_EVENT, binlog.GTID_TAGGED_LOG_EVENT, binlog.MARIADB_GTID_EVENT:
		r.flush()
	case binlog.FORMAT_DESCRIPTION_EVENT, binlog.ROTATE_EVENT, binlog.STOP_EVENT, binlog.PREVIOUS_GTIDS_EVENT,
		binlog.MARIADB_GTID_LIST_EVENT, binlog.MARIADB_BINLOG_CHECKPOINT_EVENT, binlog.MARIADB_START_ENCRYPTION_EVENT:
		r.flush()
		r.current.housekeeping = true
	}
	if format, ok := event.Event.(*binlog.FormatDescriptionEvent); ok {
		// Only the first file after a start of the server has this time.
		if !r.rotated && format.CreateTimestamp == 0 {
			return errors.New("the file before it is cut short; take another copy of that one")
		}
		r.current.format = event.RawData
	}
	r.current.end += int64(event.Header.EventSize)
	r.current.take(event)
	r.current.whole = r.current.whole || r.current.housekeeping
	r.rotated = event.Header.EventType == binlog.ROTATE_EVENT
	return nil
}

// flush yields the current transaction, and starts the next.
func (r *reader) flush() {
	t := r.current
	r.stopped = r.stopped || !r.yield(t, nil)
	r.current = transaction{span: span{t.file, t.end, t.end, t.format}}
}
