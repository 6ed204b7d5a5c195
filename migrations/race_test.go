package migrations_test

import (
	"bufio"
	"bytes"
	"database/sql"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"os/exec"
	"sync"
	"testing"
	"time"

	"github.com/anishathalye/porcupine"

	"github.com/snowshard/snowshard/internal/sql/dialect"
	"github.com/snowshard/snowshard/internal/testkit/testserver"
	"github.com/snowshard/snowshard/sharding"
)

var uniqueKills = flag.Int("unique-kills", 2, "how often each of the processes that race for unique values is killed")

const (
	racerVariable = "SNOWSHARD_TEST_RACER"
	seats         = 4
)

// racerPlan tells a process how to reach the fleet. Its rows carry tokens from First on.
type racerPlan struct {
	Driver    string
	Databases []sharding.Database
	Offset    time.Duration
	First     int64
}

// move is one operation on the seats, each of which one row at most may hold. A process reports it before and after.
type move struct {
	Verb         string
	Seat, To     int
	Token        int64
	Began, Ended int64
	// Result is the rows affected, the token read, or duplicate. Undone is set if nothing was stored.
	Result int64
	Undone bool
}

const duplicate = -1

func (m *move) run(db *sql.DB) error {
	var result sql.Result
	var err error
	switch m.Verb {
	case "insert":
		result, err = db.Exec("INSERT INTO tickets (seat, token) VALUES (?, ?)", fmt.Sprint("s", m.Seat), m.Token)
	case "replace":
		_, err = db.Exec("REPLACE INTO tickets (seat, token) VALUES (?, ?)", fmt.Sprint("s", m.Seat), m.Token)
	case "upsert":
		_, err = db.Exec("INSERT INTO tickets (seat, token) VALUES (?, ?) ON DUPLICATE KEY UPDATE token = VALUES(token)",
			fmt.Sprint("s", m.Seat), m.Token)
	case "move":
		result, err = db.Exec("UPDATE tickets SET seat = ? WHERE seat = ?", fmt.Sprint("s", m.To), fmt.Sprint("s", m.Seat))
	case "delete":
		result, err = db.Exec("DELETE FROM tickets WHERE seat = ?", fmt.Sprint("s", m.Seat))
	default:
		err = db.QueryRow("SELECT token FROM tickets WHERE seat = ? FOR UPDATE", fmt.Sprint("s", m.Seat)).Scan(&m.Result)
	}
	switch {
	case dialect.IsDuplicate(err):
		m.Result = duplicate
	case sharding.Retryable(err):
		m.Undone = true
	case err != nil && !errors.Is(err, sql.ErrNoRows):
		return err
	case result != nil:
		m.Result, err = result.RowsAffected()
		return err
	}
	return nil
}

// on gives what one table would make of a move.
func (m move) on(held [seats]int64) (next [seats]int64, result int64) {
	switch taken := held[m.Seat] != 0; {
	case m.Verb == "read":
		return held, held[m.Seat]
	case m.Verb == "insert" && taken, m.Verb == "move" && taken && held[m.To] != 0:
		return held, duplicate
	case m.Verb == "insert":
		held[m.Seat], result = m.Token, 1
	case m.Verb == "replace", m.Verb == "upsert":
		held[m.Seat] = m.Token
	case m.Verb == "move" && taken:
		held[m.To], held[m.Seat], result = held[m.Seat], 0, 1
	case taken:
		held[m.Seat], result = 0, 1
	}
	return held, result
}

// TestRacer is the process that TestProcessesRaceForUniqueValues starts.
func TestRacer(t *testing.T) {
	var plan racerPlan
	if json.Unmarshal([]byte(os.Getenv(racerVariable)), &plan) != nil {
		t.Skip("it is started by another test")
	}
	s := (&site{TB: t, cfg: sharding.Config{Driver: plan.Driver, Databases: plan.Databases, NoRollover: true, TableRows: 1,
		Now: func() time.Time { return time.Now().Add(plan.Offset) }}}).reopen()
	random, out := rand.New(rand.NewPCG(uint64(plan.First), 0)), json.NewEncoder(os.Stdout)
	verbs := []string{"insert", "insert", "replace", "upsert", "move", "delete", "delete", "read"}
	for token := plan.First; ; token++ {
		m := move{Verb: verbs[random.IntN(len(verbs))], Seat: random.IntN(seats), Token: token, Began: time.Now().UnixNano()}
		m.To = (m.Seat + 1 + random.IntN(seats-1)) % seats
		s.ok(out.Encode(m))
		s.ok(m.run(s.db))
		m.Ended = time.Now().UnixNano()
		s.ok(out.Encode(m))
	}
}

// race runs a process until it has made so many moves, and kills it in the middle of a later one.
func (s *site) race(first int64, moves int) (history []move) {
	plan, _ := json.Marshal(racerPlan{s.cfg.Driver, s.cfg.Databases, time.Duration(s.offset.Load()), first})
	cmd := exec.Command(os.Args[0], "-test.run=^TestRacer$")
	cmd.Env = append(os.Environ(), racerVariable+"="+string(plan))
	out, err := cmd.StdoutPipe()
	if err = errors.Join(err, cmd.Start()); err != nil {
		s.Error(err)
		return nil
	}
	var other bytes.Buffer
	for lines := bufio.NewScanner(out); lines.Scan(); {
		var m move
		switch {
		case json.Unmarshal(lines.Bytes(), &m) != nil:
			other.WriteString(lines.Text() + "\n")
		case m.Ended != 0:
			history[len(history)-1] = m
		default:
			if history = append(history, m); len(history) == moves {
				time.AfterFunc(rand.N(20*time.Millisecond), func() { _ = cmd.Process.Kill() })
			}
		}
	}
	if _ = cmd.Wait(); len(history) < moves || other.Len() > 0 {
		s.Errorf("a process stopped after %d moves: %s", len(history), other.String())
	}
	return history
}

func TestProcessesRaceForUniqueValues(t *testing.T) {
	each(t, func(t *testing.T, k testserver.Kind) {
		s := newSite(t, k, 3, func(cfg *sharding.Config) {
			cfg.Tables = []sharding.Table{{Name: "tickets", Period: sharding.NoPeriod}}
		})
		s.run(s.ddl, "CREATE TABLE tickets (id BIGINT NOT NULL PRIMARY KEY, seat VARCHAR(9) UNIQUE, token BIGINT)")
		var (
			mu      sync.Mutex
			history []porcupine.Operation
			racers  sync.WaitGroup
		)
		record := func(client int, moves ...move) {
			mu.Lock()
			defer mu.Unlock()
			for _, m := range moves {
				// The move that a kill has cut off may take effect at any later time, or after all the others.
				if op := (porcupine.Operation{ClientId: client, Input: m, Call: m.Began, Return: m.Ended}); m.Ended == 0 {
					op.Return = math.MaxInt64
					history = append(history, op)
				} else if !m.Undone {
					history = append(history, op)
				}
			}
		}
		for client := range 3 {
			racers.Go(func() {
				for life := range *uniqueKills {
					record(client, s.race(int64(1+client+3*life)<<20, 25)...)
				}
			})
		}
		racers.Wait()
		for seat := range seats {
			last := move{Verb: "read", Seat: seat, Began: time.Now().UnixNano()}
			s.ok(last.run(s.db)) // its lock waits for the recovery of any prepared branch
			last.Ended = time.Now().UnixNano()
			record(0, last)
		}
		s.want("", "SELECT seat FROM tickets GROUP BY seat HAVING COUNT(*) > 1")
		s.wantProblems()

		oneTable := porcupine.Model{
			Init: func() any { return [seats]int64{} },
			Step: func(state, input, _ any) (bool, any) {
				m := input.(move)
				next, result := m.on(state.([seats]int64))
				return m.Ended == 0 || result == m.Result, next
			},
		}
		if result := porcupine.CheckOperationsTimeout(oneTable, history, time.Minute); result != porcupine.Ok {
			t.Errorf("a history of %d moves is %s for one table: %+v", len(history), result, history)
		}
	}, servers...)
}
