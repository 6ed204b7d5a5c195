package sharding_test

import (
	"bufio"
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"sync/atomic"
	"testing"
	"time"

	"github.com/snowshard/snowshard/internal/testkit/testserver"
	"github.com/snowshard/snowshard/migrations"
	"github.com/snowshard/snowshard/sharding"
)

var keyKills = flag.Int("keys.kills", 4, "how many processes the race of children and parents kills")

// racerFleet is what a racer is told of the fleet, in the environment.
type racerFleet struct {
	Driver    string
	Databases []sharding.Database
	Parents   []int64
}

const racerVariable = "SNOWSHARD_KEY_RACER"

// TestKeyRacer is the process that TestRacingProcessesLeaveNoOrphan starts and kills. It prints a line for each child and each delete.
func TestKeyRacer(t *testing.T) {
	var fleet racerFleet
	if json.Unmarshal([]byte(os.Getenv(racerVariable)), &fleet) != nil {
		t.Skip("it is part of another test")
	}
	db := open(t, sharding.Config{Driver: fleet.Driver, Databases: fleet.Databases, Now: now}).DB()
	for range 2 {
		go func() {
			for {
				parent := fleet.Parents[rand.IntN(len(fleet.Parents))]
				switch rand.IntN(4) {
				case 0:
					_, _ = db.Exec("INSERT INTO events VALUES (?)", parent) // it may be there
				case 1:
					if _, err := db.Exec("DELETE FROM events WHERE id = ?", parent); err == nil {
						fmt.Println("deleted")
					}
				default:
					const insert = "INSERT INTO orders (user_id, event) VALUES (?, ?), (?, ?)"
					if _, err := db.Exec(insert, rand.IntN(9), parent, rand.IntN(9), parent); err == nil {
						fmt.Println("inserted")
					}
				}
			}
		}()
	}
	_, _ = os.Stdin.Read(make([]byte, 1)) // until the test has gone
}

func TestRacingProcessesLeaveNoOrphan(t *testing.T) {
	t.Parallel()
	testserver.Each(t, func(t *testing.T, k testserver.Kind) {
		s := newKeyedShop(t, k, rules...)
		s.create("CREATE TABLE events (id BIGINT NOT NULL PRIMARY KEY)")
		s.create("CREATE TABLE orders (id BIGINT NOT NULL PRIMARY KEY, user_id BIGINT, event BIGINT, " +
			"FOREIGN KEY (event) REFERENCES events (id) ON DELETE CASCADE)")
		told, err := json.Marshal(racerFleet{k.Driver(), s.cfg.Databases, []int64{s.id(0, 0), s.id(1, 0), s.id(2, 0)}})
		s.ok(err)
		var inserted, deleted atomic.Int64
		start := func() (kill func()) {
			cmd := exec.Command(os.Args[0], "-test.run=^TestKeyRacer$")
			cmd.Env = append(os.Environ(), racerVariable+"="+string(told))
			out, err := cmd.StdoutPipe()
			s.ok(err)
			_, err = cmd.StdinPipe()
			s.ok(err)
			s.ok(cmd.Start())
			go func() {
				for lines := bufio.NewScanner(out); lines.Scan(); {
					if count := map[string]*atomic.Int64{"inserted": &inserted, "deleted": &deleted}[lines.Text()]; count != nil {
						count.Add(1)
					}
				}
			}()
			kill = func() { _, _ = cmd.Process.Kill(), cmd.Wait() }
			t.Cleanup(kill)
			return kill
		}
		// A locking read waits for a commit that the server is still finishing.
		lock := map[bool]string{true: " LOCK IN SHARE MODE"}[k != testserver.SQLite]
		for range *keyKills / 2 {
			kills, children, deletes := []func(){start(), start()}, inserted.Load(), deleted.Load()
			eventually(t, "both kinds of write have succeeded", func() bool { return inserted.Load() > children+20 && deleted.Load() > deletes+20 })
			for _, kill := range kills {
				time.Sleep(rand.N(20 * time.Millisecond))
				kill()
			}
			eventually(t, "the branches of the dead are finished", func() bool {
				_, failed := s.cluster.Recover(context.Background())
				left, err := s.cluster.Prepared(context.Background())
				return left == nil && err == nil && failed == nil
			})
			s.query(s.db, "SELECT COUNT(*) FROM orders"+lock)
			s.query(s.db, "SELECT COUNT(*) FROM events"+lock)
			if orphans := s.query(s.db, "SELECT id, event FROM orders WHERE event NOT IN (SELECT id FROM events)"); orphans != nil {
				t.Fatalf("these are orphans: %v", orphans)
			}
		}
		if problems, err := migrations.Check(context.Background(), s.cluster); problems != nil || err != nil {
			t.Errorf("got %v, %v", problems, err)
		}
	})
}
