package deadlock

import (
	"context"
	"database/sql"
	"fmt"
	"strconv"
	"strings"

	"github.com/snowshard/snowshard/internal/fleet"
)

// An announcement is a statement that sleeps for one interval, and that other processes
// read in the server's process list. So it stores nothing, replicates nothing, and
// cannot outlive its process. It lists each waiter as "began,name,thread,thread…",
// with the threads on that server, and numbers in base 36:
//
//	DO SLEEP(0.02), 'snowshard waiters: hb2k9x01ab,QK3ZV7TA1,2s,2t hb2k9x03f0,QK3ZV7TA4,31'
//
// Processes of different releases read each other's, so the form must not change.
const (
	announcementStart = "DO SLEEP(0.02), 'snowshard waiters:"
	// maxAnnouncement is within what MySQL's process list shows. Younger waiters are left out until there is room.
	maxAnnouncement = 60_000
)

// announcement returns the statement for a server, or "" if no waiter has a thread there.
func announcement(waiters []waiter, server string) string {
	var list strings.Builder
	for _, w := range waiters {
		var threads []string
		for _, thread := range w.threads {
			if thread.server == server {
				threads = append(threads, strconv.FormatInt(thread.id, 36))
			}
		}
		if len(threads) > 0 && list.Len() < maxAnnouncement {
			fmt.Fprintf(&list, " %s,%s,%s", strconv.FormatInt(w.began, 36), w.name, strings.Join(threads, ","))
		}
	}
	if list.Len() == 0 {
		return ""
	}
	return announcementStart + list.String() + "'"
}

// parseAnnouncement returns nothing of a statement that is cut short or malformed.
func parseAnnouncement(statement, server string) (globals []global) {
	list, started := strings.CutPrefix(statement, announcementStart)
	list, ended := strings.CutSuffix(list, "'")
	if !started || !ended {
		return nil
	}
	for record := range strings.FieldsSeq(list) {
		fields := strings.Split(record, ",")
		began, err := strconv.ParseInt(fields[0], 36, 64)
		if err != nil || len(fields) < 3 {
			return nil
		}
		m := global{began: began, name: fields[1]}
		for _, field := range fields[2:] {
			id, err := strconv.ParseInt(field, 36, 64)
			if err != nil || id <= 0 {
				return nil
			}
			m.threads = append(m.threads, threadID{id: id, server: server})
		}
		globals = append(globals, m)
	}
	return globals
}

// announce repeats this process's announcement on a server until ctx ends.
// It dials only once there is something to say there.
func (d *Detector) announce(ctx context.Context, database *fleet.Database, server string) {
	for ; ctx.Err() == nil; _ = fleet.Sleep(ctx, interval) {
		if waiters, _ := d.waiters(); announcement(waiters, server) != "" && d.announceOn(ctx, database) != nil {
			_ = fleet.Sleep(ctx, retryAfter) // the monitor of this server reports why it fails
		}
	}
}

func (d *Detector) announceOn(ctx context.Context, database *fleet.Database) error {
	conn, thread, err := dial(ctx, d.connections, database)
	if err != nil {
		return err
	}
	defer conn.Close()
	for err == nil && ctx.Err() == nil {
		waiters, _ := d.waiters()
		if statement := announcement(waiters, thread.Server); statement != "" {
			_, err = conn.ExecContext(ctx, statement)
		} else {
			_ = fleet.Sleep(ctx, interval)
		}
	}
	return err
}

// readAnnouncements returns other processes' waiters on a server.
func (d *Detector) readAnnouncements(ctx context.Context, conn *sql.Conn, server string) (globals []global, err error) {
	query := "SELECT INFO FROM information_schema.PROCESSLIST WHERE INFO LIKE '" + strings.ReplaceAll(announcementStart, "'", "''") + "%'"
	var statement string
	err = eachRow(ctx, conn, query, []any{&statement}, func() {
		for _, m := range parseAnnouncement(statement, server) {
			if !strings.HasPrefix(m.name, d.name) {
				globals = append(globals, m)
			}
		}
	})
	return globals, err
}
