package main

import (
	"bufio"
	"cmp"
	"fmt"
	"io"
	"os"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/snowshard/snowshard/idgen"
)

const timeLayout = "2006-01-02 15:04:05.000"

type decoded struct {
	ID       idgen.ID  `json:"id"`
	Time     time.Time `json:"time"`
	Shard    int       `json:"shard"`
	Worker   int       `json:"worker"`
	Sequence int       `json:"sequence"`
}

func (a *app) decode() *cobra.Command {
	var (
		name, epoch string
		tick        time.Duration
	)
	cmd := &cobra.Command{
		Use:   "decode [ID...]",
		Short: "Take IDs apart",
		Long: "Take IDs apart. With none, or with -, read them from standard input.\n" +
			"It needs no config, but with --config or $SNOWSHARD_CONFIG it uses that file's layout.",
		Example: "  snowshard decode 262323698428805120\n" +
			"  snowshard decode --layout twitter 1541815603606036480\n" +
			"  cut -f1 orders.tsv | snowshard decode --layout 41/4/4/14 --epoch 2020-01-01 --json",
		RunE: func(_ *cobra.Command, args []string) error {
			layout, err := a.layout(name, epoch, tick)
			if err != nil {
				return err
			}
			ids, err := a.ids(args)
			if err != nil {
				return err
			}
			all := []decoded{}
			for _, id := range ids {
				parts := layout.Decode(id)
				if again, err := layout.Compose(parts); err != nil || again != id {
					return usage("%d is not an ID of the layout %v", id, layout)
				}
				all = append(all, decoded{id, parts.Time, parts.Shard, parts.Worker, parts.Sequence})
			}
			return a.print(all, func(w io.Writer) {
				fmt.Fprintln(w, "ID\tTIME (UTC)\tSHARD\tWORKER\tSEQUENCE")
				for _, d := range all {
					fmt.Fprintf(w, "%d\t%s\t%d\t%d\t%d\n", d.ID, d.Time.Format(timeLayout), d.Shard, d.Worker, d.Sequence)
				}
			})
		},
	}
	cmd.Flags().StringVar(&name, "layout", "",
		"classic (the default), wide, counter, compact, twitter, discord, or the bits of time/shard/worker/sequence")
	cmd.Flags().StringVar(&epoch, "epoch", "", "a date, an RFC 3339 time, or Unix milliseconds")
	cmd.Flags().DurationVar(&tick, "tick", 0, "the unit of the time bits, such as 10ms")
	return cmd
}

func (a *app) layout(name, epoch string, tick time.Duration) (idgen.Layout, error) {
	l := idgen.Classic()
	switch strings.ToLower(name) {
	case "":
		if a.configPath != "" || os.Getenv(configVariable) != "" {
			file, err := a.config()
			if err != nil {
				return l, err
			}
			l = cmp.Or(file.Config.Layout, l)
		}
	case "classic":
	case "wide":
		l = idgen.Wide()
	case "counter":
		l = idgen.Counter()
	case "compact":
		l = idgen.Compact()
	case "twitter":
		l.Epoch = time.UnixMilli(1288834974657)
	case "discord":
		l.Epoch = time.UnixMilli(1420070400000)
	default:
		if _, err := fmt.Sscanf(name+"\n", "%d/%d/%d/%d\n", &l.TimeBits, &l.ShardBits, &l.WorkerBits, &l.SequenceBits); err != nil {
			return l, usage("unknown layout %q; give a name such as wide, or bits such as 41/5/5/12", name)
		}
	}
	// Ten digits or fewer are more likely seconds, or a date without dashes.
	if ms, err := strconv.ParseInt(epoch, 10, 64); err == nil && (len(epoch) > 10 || ms == 0) {
		l.Epoch = time.UnixMilli(ms)
	} else if epoch != "" {
		l.Epoch, err = parseTime(epoch)
		if err != nil {
			return l, usage("--epoch %q is not a date such as 2025-01-01, an RFC 3339 time, or Unix milliseconds", epoch)
		}
	}
	l.Tick = cmp.Or(tick, l.Tick)
	if err := l.Validate(); err != nil {
		return l, usage("%w", err)
	}
	return l, nil
}

func parseTime(text string) (time.Time, error) {
	if len(text) == len(time.DateOnly) {
		return time.Parse(time.DateOnly, text)
	}
	return time.Parse(time.RFC3339, text)
}

// ids reads IDs as people paste them: apart by space or commas, perhaps quoted or in brackets.
func (a *app) ids(args []string) (ids []idgen.ID, err error) {
	in := a.in
	if len(args) > 1 || len(args) == 1 && args[0] != "-" {
		in = strings.NewReader(strings.Join(args, " "))
	}
	words := bufio.NewScanner(asUTF8(in))
	words.Buffer(nil, 16<<20)
	words.Split(bufio.ScanWords)
	for words.Scan() {
		if grouped.MatchString(words.Text()) {
			return nil, usage("%.40q could be one number or several; write IDs without separators between their digits", words.Text())
		}
		for word := range strings.FieldsFuncSeq(words.Text(), func(r rune) bool { return strings.ContainsRune(",;\"'[]", r) }) {
			id, err := idgen.Parse(word)
			if err != nil || id < 0 {
				return nil, usage("%.40q is not an ID; give its decimal digits", word)
			}
			ids = append(ids, id)
		}
	}
	return ids, words.Err()
}

var grouped = regexp.MustCompile(`^\W*\d{1,3}([,']\d{3})+\W*$`)
