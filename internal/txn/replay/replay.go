// Package replay cuts from a server's binary logs what must be replayed on a dump of it.
//
// That is more than what follows the dump's position. An XA branch logs its rows at XA PREPARE, and
// only its name at XA COMMIT. If a dump is taken between the two, the rows are neither in the dump nor after
// its position. So the branches that were prepared at that moment come first. They held their row locks
// until then, and so apply to the dump as they did to the original.
package replay

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	binlog "github.com/go-mysql-org/go-mysql/replication"
)

// Position is a place in a server's binary log.
type Position struct {
	File   string
	Offset int64
}

func (p Position) String() string { return fmt.Sprint(p.File, ":", p.Offset) }

// ParsePosition is the inverse of String.
func ParsePosition(text string) (Position, error) {
	file, digits, _ := strings.Cut(text, ":")
	offset, err := strconv.ParseInt(digits, 10, 64)
	if err != nil || file == "" {
		return Position{}, fmt.Errorf("%q is not a log position; write it as binlog.000042:7340211", text)
	}
	return Position{file, offset}, nil
}

var dumpPosition = regexp.MustCompile(`(?m)^(?:-- )?CHANGE \w+ .*_LOG_FILE='([^']+)', \w+_LOG_POS=(\d+)`)

// PositionOf reads the position that the dump programs write at the head of a dump.
func PositionOf(dump io.Reader) (Position, error) {
	head, err := io.ReadAll(io.LimitReader(dump, 1<<20))
	if err != nil {
		return Position{}, err
	}
	found := dumpPosition.FindSubmatch(head)
	if found == nil {
		return Position{}, errors.New("it names no log position; it must be plain SQL, dumped with --source-data=2 or --master-data=2")
	}
	return ParsePosition(fmt.Sprintf("%s:%s", found[1], found[2]))
}

// Log is the transactions to replay, as places in the log files.
type Log struct {
	// End is where the last of them ends.
	End Position

	dir   string
	spans []span
	// prepared has the branches that are prepared at End, by XID.
	prepared map[string]span
}

// Cut reads the log files in dir, and chooses what takes a dump at from to until. A zero until is the end of the logs.
// It fails if they lack anything that is needed.
func Cut(dir string, from, until Position) (*Log, error) {
	files, err := listFiles(dir, from.File)
	if err != nil {
		return nil, err
	}
	l, started := &Log{dir: dir, prepared: map[string]span{}}, false
	for t, err := range transactions(dir, files) {
		if err == nil && started {
			err = l.add(t)
		}
		if err != nil {
			return nil, err
		}
		l.track(t)
		if l.End == from {
			l.spans, started = slices.SortedFunc(maps.Values(l.prepared), span.compare), true
		}
		if l.End == until && !started {
			return nil, fmt.Errorf("%v comes before the dump's position, %v; take an older dump or a later point", until, from)
		} else if l.End == until {
			return l, nil
		}
	}
	const missed = "no transaction starts or ends at %v, and the logs end at %v; they must be all those of the dumped server"
	switch {
	case !started:
		return nil, fmt.Errorf(missed, from, l.End)
	case until != Position{}:
		return nil, fmt.Errorf(missed, until, l.End)
	}
	return l, nil
}

func (l *Log) add(t transaction) error {
	if _, known := l.prepared[t.finishes]; t.finishes != "" && !known {
		return fmt.Errorf("%s finishes the XA branch %s, which was prepared before the first log file in %s; add the earlier files",
			t.file, t.finishes, l.dir)
	}
	switch last := len(l.spans) - 1; {
	case t.housekeeping:
	case last >= 0 && l.spans[last].file == t.file && l.spans[last].end == t.start:
		l.spans[last].end = t.end
	default:
		l.spans = append(l.spans, t.span)
	}
	return nil
}

func (l *Log) track(t transaction) {
	l.End = Position{t.file, t.end}
	delete(l.prepared, t.finishes)
	if t.prepares != "" {
		l.prepared[t.prepares] = t.span
	}
}

// Write writes the transactions as one binary log file.
func (l *Log) Write(w io.Writer) error {
	if _, err := w.Write(binlog.BinLogFileHeader); err != nil {
		return err
	}
	for i, s := range l.spans {
		if err := l.copy(w, s, i == 0 || l.spans[i-1].file != s.file); err != nil {
			return err
		}
	}
	return nil
}

func (l *Log) copy(w io.Writer, s span, withFormat bool) error {
	file, err := os.Open(filepath.Join(l.dir, s.file))
	if err != nil {
		return err
	}
	defer file.Close()
	if withFormat {
		if _, err := w.Write(s.format); err != nil {
			return err
		}
	}
	_, err = io.CopyN(w, io.NewSectionReader(file, s.start, s.end), s.end-s.start)
	return err
}
