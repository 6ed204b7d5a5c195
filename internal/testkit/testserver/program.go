package testserver

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

var errMissing = errors.New("is not installed")

// check ends the test on an error: with a skip, if only a server is missing.
func check(tb testing.TB, err error) {
	tb.Helper()
	if errors.Is(err, errMissing) && os.Getenv("SNOWSHARD_REQUIRE_SERVERS") != "1" {
		tb.Skip(err)
	}
	if err != nil {
		tb.Fatalf("testserver: %v", err)
	}
}

// find returns the first program of that name that belongs to the product.
func find(product, name string) (string, error) {
	for _, dir := range append(filepath.SplitList(os.Getenv("PATH")), "/usr/sbin") {
		path, err := exec.LookPath(filepath.Join(dir, name))
		if err == nil && (!strings.HasPrefix(name, "mysql") || isMySQL(path)) {
			return path, nil
		}
	}
	return "", fmt.Errorf("%s %w: put its %s on PATH to run this test", product, errMissing, name)
}

// isMySQL tells MySQL's programs from the links to MariaDB's that Debian installs under their names.
func isMySQL(path string) bool {
	version, err := exec.Command(path, "--version").Output()
	return err == nil && !bytes.Contains(version, []byte("MariaDB"))
}

// Client returns the path of the kind's own mysql, mysqldump or mysqlbinlog.
func (k Kind) Client(tb testing.TB, name string) string {
	tb.Helper()
	if k == MariaDB {
		name = map[string]string{"mysql": "mariadb", "mysqldump": "mariadb-dump", "mysqlbinlog": "mariadb-binlog"}[name]
	}
	path, err := find(recipes[k].product, name)
	check(tb, err)
	return path
}
