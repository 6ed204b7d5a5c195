package dialect

import (
	"context"
	"strconv"
	"strings"
)

// LogStatus is the end of a server's binary log. File is empty if it keeps none.
type LogStatus struct {
	File   string
	Offset int64
	GTIDs  string
	// Only and Except are the schemas of binlog-do-db and binlog-ignore-db, with commas between them.
	Only, Except string
}

// LogEnd asks a server where its binary log ends.
func (d Status) LogEnd(ctx context.Context, q Querier) (LogStatus, error) {
	rows, err := Texts(ctx, q, "SHOW BINARY LOG STATUS")
	if IsSyntaxError(err) { // MariaDB, and MySQL before 8.2
		rows, err = Texts(ctx, q, "SHOW MASTER STATUS")
	}
	if err != nil || len(rows) == 0 {
		return LogStatus{}, err
	}
	status := rows[0]
	s := LogStatus{File: status[0], Only: status[2], Except: status[3], GTIDs: strings.ReplaceAll(status[len(status)-1], "\n", "")}
	s.Offset, err = strconv.ParseInt(status[1], 10, 64)
	if err != nil || !d.MariaDB {
		return s, err
	}
	if rows, err = Texts(ctx, q, "SELECT @@gtid_binlog_pos"); err == nil {
		s.GTIDs = rows[0][0]
	}
	return s, err
}
