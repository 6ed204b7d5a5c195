package operator_test

import (
	"fmt"
	"testing"

	"github.com/snowshard/snowshard/internal/query/carry"
	"github.com/snowshard/snowshard/internal/query/operator"
	"github.com/snowshard/snowshard/internal/sql/refusal"
	"github.com/snowshard/snowshard/internal/txn/session"
)

func finish(m *operator.Materialize) operator.Finish {
	return operator.Finish{Text: "Gather", Inputs: []*operator.Materialize{m}, Database: database, Statement: over(m).Statement}
}

func TestFinishRunsOverRowsInMemoryAndThenFreesThem(t *testing.T) {
	f, gather := newFake(t), finish(materialize("users", upTo(10), 1))
	for range 2 {
		f.gives(gather, upTo(10))
		f.sent(upTo(10), "over "+upTo(10))
	}
	if f.env.Moved != 20 {
		t.Errorf("%d rows were counted as moved", f.env.Moved)
	}
	f.draws(gather, "Gather", "  Materialize users as _users", "    db: "+upTo(10), "  db: over")
}

func TestMaterializeReadsOnlyWhatIsNeeded(t *testing.T) {
	f, m := newFake(t), materialize("users", upTo(50), 1)
	m.Most = 2
	f.gives(finish(m), "1 2")
	f.refuses(finish(materialize("users", "1", 2)), refusal.Schema, "differ in their columns")
	f.fails(finish(materialize("users", "fail", 1)), errServer)
}

func TestFinishSpillsToAConnectionOfItsOwn(t *testing.T) {
	f, gather := newFake(t), finish(materialize("users", upTo(30), 1))
	gather.Local = []*operator.Materialize{materialize("shops", "7", 1)}
	f.gives(gather, "")
	f.sent(upTo(30), "fork CREATE", "fork INSERT", "fork INSERT", "fork over")

	// That connection would not see what a transaction has done to a local table.
	f.engaged = true
	f.gives(gather, "")
	f.sent(upTo(30), "fork CREATE", "fork INSERT", "fork INSERT", "7", "fork over")

	gather.Pinned = true
	f.refuses(gather, refusal.Size, "raise Config.MaxHeldBytes")
	f.refuses(finish(materialize("items", upTo(101), 1)), refusal.Size, "rows of items")
	f.gives(finish(materialize("items", upTo(100), 1)), "")
}

func TestCarriedRowsStayWithinAPacket(t *testing.T) {
	f, gather := newFake(t), finish(materialize("users", upTo(8), 1))
	f.env.MaxPacket = 8 * carry.ValueBytes
	f.gives(gather, "")
	f.sent(upTo(8), "fork CREATE", "fork INSERT", "fork INSERT", "fork over")
	gather.Pinned = true
	f.refuses(gather, refusal.Size, "raise the servers' max_allowed_packet")
}

func TestBroadcastGivesWayWhenASideProvesLarge(t *testing.T) {
	broadcast := func(rows int64) operator.Broadcast {
		m := materialize("users", upTo(rows), 1)
		return operator.Broadcast{
			Inputs: []*operator.Materialize{m}, MaxBytes: 3 * carry.ValueBytes, Body: over(m), Otherwise: finish(m), Alternative: "gather",
		}
	}
	f := newFake(t)
	f.gives(broadcast(3), upTo(3))
	f.sent(upTo(3), "over "+upTo(3))

	f.env.Tables = 0
	f.gives(broadcast(10), upTo(10))
	f.sent(upTo(10), upTo(10), "over "+upTo(10))
	if f.env.Tables != 2 {
		t.Errorf("it was charged %d tables", f.env.Tables)
	}
	only := broadcast(4)
	only.Otherwise = nil
	f.refuses(only, refusal.Size, "rows of users")
	f.draws(broadcast(1), "Broadcast up to 72 bytes, or else gather", "  Materialize users as _users", "    db: 1", "  db: over")
}

// twenty is an operator.Ordered with so many rows.
type twenty struct{}

func (twenty) Page(_, count int64) operator.Operator { return send(upTo(min(count, 20))) }

func TestLookupReadsMoreOfTheDriverUntilTheLimitIsMet(t *testing.T) {
	// Of the driver's 20 rows, every fifth has a match.
	lookup := func(count int64) operator.Lookup {
		m := materialize("orders", "", 1)
		gather := finish(m)
		gather.Statement = template(func() *session.Statement {
			return statement(fmt.Sprint("matches ", upTo(min(count, int64(m.Table.Len()/5)))))
		})
		return operator.Lookup{Gather: gather, Driver: m, Rows: twenty{}, Count: count}
	}
	f := newFake(t)
	f.env.MaxHeldBytes = 1 << 20
	f.gives(lookup(2), "1 2")
	f.sent(upTo(2), "matches ", upTo(6), "matches 1", upTo(18), "matches 1 2")
	if f.env.Tables != 2 {
		t.Errorf("it was charged %d tables", f.env.Tables)
	}
	f.gives(lookup(7), "1 2 3 4")
	f.sent(upTo(7), "matches 1", upTo(20), "matches 1 2 3 4")
	f.draws(lookup(2), "Lookup from the first 2 rows of orders, then 3 times as many until the limit is met",
		"  Gather", "    Materialize orders as _orders", "      db: 1 2", "    db: matches")
}
