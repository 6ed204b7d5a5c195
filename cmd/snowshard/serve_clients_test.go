package main

import (
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"github.com/snowshard/snowshard/internal/testkit/testserver"
)

func (s *served) port() string { return s.address[strings.LastIndexByte(s.address, ':')+1:] }

// command is one of MySQL's or MariaDB's programs, with what it needs to log in.
func (s *served) command(product testserver.Kind, name, user string, args ...string) *exec.Cmd {
	login := []string{"--no-defaults", "-h127.0.0.1", "-P" + s.port(), "-u" + user}
	cmd := exec.Command(product.Client(s, name), append(login, args...)...)
	cmd.Env = append(os.Environ(), "MYSQL_PWD="+password)
	return cmd
}

// output runs a program that must succeed, and say nothing on standard error.
func (s *served) output(cmd *exec.Cmd, input string) string {
	s.Helper()
	var errOut strings.Builder
	cmd.Stdin, cmd.Stderr = strings.NewReader(input), &errOut
	out, err := cmd.Output()
	if err != nil || errOut.Len() > 0 {
		s.Fatalf("%v: %v\n%s%s", cmd, err, out, &errOut)
	}
	return string(out)
}

func startStocked(t *testing.T, k testserver.Kind) *served {
	s := startServe(t, k)
	s.exec(s.open("writer", ""), makeOrders, fillOrders, makeKinds, fillKinds)
	return s
}

func TestTheMySQLAndMariaDBClients(t *testing.T) {
	eachServer(t, func(t *testing.T, k testserver.Kind) {
		s := startStocked(t, k)
		threads, direct := s.threads(), k.NewDatabase(t)
		s.exec(k.Open(t, direct), makeKinds, fillKinds)
		at := regexp.MustCompile(`:(\d+)\)/(\w+)`).FindStringSubmatch(direct)
		for _, product := range servers {
			const script = "SHOW TABLES; SELECT user_id, note FROM orders ORDER BY user_id DESC LIMIT 1;\nstatus\n"
			out := s.output(s.command(product, "mysql", "reader", "-N", "--default-character-set=utf8mb4"), "use "+s.schema+"\n"+script)
			if !strings.HasPrefix(out, "kinds\norders\n4\t日本\n") || !strings.Contains(out, "Current database:\t"+s.schema) {
				t.Errorf("%s printed %s", product, out)
			}

			// The text of each value is the server's, in the client's own character set.
			const all = "SELECT * FROM kinds ORDER BY n; SELECT 1e15, 1e14, 1e-15, 1.5e-7, -1.2345678901234567e15, 0e0"
			want := s.output(exec.Command(product.Client(t, "mysql"), "--no-defaults", "-h127.0.0.1", "-P"+at[1], "-uroot", at[2]), all)
			if got := s.output(s.command(product, "mysql", "reader"), all); got != want {
				t.Errorf("%s printed\n%q, want\n%q", product, got, want)
			}

			slow := s.command(product, "mysql", "reader", "-e", "SELECT SLEEP(100) FROM orders")
			s.ok(slow.Start())
			s.eventually("it sleeps", func() bool { return threads("STATE = 'User sleep'") > 0 })
			s.ok(slow.Process.Signal(os.Interrupt))
			s.eventually("Ctrl-C has stopped the servers", func() bool { return threads("STATE = 'User sleep'") == 0 })
			_ = slow.Wait() // its exit code differs between the products
		}
	})
}

func TestADumpGoesOutAndInThroughTheEndpoint(t *testing.T) {
	eachServer(t, func(t *testing.T, k testserver.Kind) {
		s := startStocked(t, k)
		writer := s.open("writer", "")
		s.exec(writer, "CREATE TABLE notes (id INT AUTO_INCREMENT PRIMARY KEY)", "INSERT INTO notes () VALUES (), ()",
			"CREATE VIEW last_note AS SELECT MAX(id) AS id FROM notes")
		contents := func() string {
			return s.query(s.open("reader", "multiStatements=true"),
				"SHOW TABLES; SELECT * FROM orders ORDER BY id; SELECT * FROM kinds ORDER BY n; SELECT * FROM last_note; SHOW CREATE TABLE orders")
		}
		want := contents()
		for _, option := range []string{"--databases", "--single-transaction"} {
			dump := s.output(s.command(k, "mysqldump", "reader", option, s.schema), "")
			s.exec(writer, "DELETE FROM orders", "DROP TABLE kinds", "DELETE FROM notes")
			s.output(s.command(k, "mysql", "writer", s.schema), dump)
			if got := contents(); got != want {
				t.Errorf("after a dump with %s the fleet has\n%q, want\n%q", option, got, want)
			}
		}
	})
}

func TestPyMySQL(t *testing.T) {
	eachServer(t, func(t *testing.T, k testserver.Kind) {
		const python = "/usr/bin/python3" // for which Debian installs it
		testserver.Need(t, "PyMySQL", python, "-c", "import pymysql")
		s := startStocked(t, k)
		if out := s.output(exec.Command(python, "testdata/clients/client.py", s.port(), s.schema, password), ""); out != "done 1062\n" {
			t.Errorf("it printed %s", out)
		}
	})
}

func TestJDBC(t *testing.T) {
	eachServer(t, func(t *testing.T, k testserver.Kind) {
		const jar = "/usr/share/java/mariadb-java-client.jar"
		testserver.Need(t, "a JDK with MariaDB Connector/J", "jar", "tf", jar)
		s := startStocked(t, k)
		java := exec.Command("java", "-XX:TieredStopAtLevel=1", "-cp", jar, "testdata/clients/Client.java", s.address, s.schema, password)
		if out := s.output(java, ""); out != "done\n" {
			t.Errorf("it printed %s", out)
		}
	})
}

func TestSysbench(t *testing.T) {
	eachServer(t, func(t *testing.T, k testserver.Kind) {
		testserver.Need(t, "sysbench", "sysbench", "--version")
		s := startServe(t, k)
		sysbench := func(step string) string {
			return s.output(exec.Command("sysbench", "oltp_read_write", "--mysql-host=127.0.0.1", "--mysql-port="+s.port(), "--mysql-user=writer",
				"--mysql-password="+password, "--mysql-db="+s.schema, "--table-size=500", "--auto-inc=off", "--rand-type=uniform",
				"--threads=2", "--events=40", "--time=0", step), "")
		}
		sysbench("prepare")
		if out := sysbench("run"); !regexp.MustCompile(`transactions: +40 `).MatchString(out) {
			t.Errorf("it printed %s", out)
		}
		s.want("500", s.open("reader", ""), "SELECT COUNT(DISTINCT id) FROM sbtest1")
		sysbench("cleanup")
	})
}
