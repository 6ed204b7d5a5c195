package control_test

import (
	"context"
	"errors"
	"testing"

	"github.com/snowshard/snowshard/internal/fleet"
	"github.com/snowshard/snowshard/internal/sql/querier"
	"github.com/snowshard/snowshard/internal/txn/control"
	"github.com/snowshard/snowshard/sharding/shardingtest"
)

func TestACallReachesTheSessionBehindAPoolOrATransaction(t *testing.T) {
	db := shardingtest.New(t).DB()
	tx, err := db.BeginTx(t.Context(), nil)
	if err != nil {
		t.Fatal(err)
	}
	defer tx.Rollback()
	errOwn := errors.New("the call's own")
	for _, q := range []querier.Querier{db, tx} {
		var reached *fleet.Fleet
		err := control.Do(t.Context(), q, func(s control.Session) error {
			reached = s.Fleet()
			return errOwn
		})
		if reached != fleet.Of(db) || !errors.Is(err, errOwn) {
			t.Errorf("on a %T the call reached %p, and gave %v", q, reached, err)
		}
	}
}

func TestAnEmptyStatementIsNoCall(t *testing.T) {
	if control.CallOf(t.Context(), "") != nil {
		t.Error("it is taken for one")
	}
}

func TestAContextTellsOfGeneratedIDsOnlyDuringTheirInsert(t *testing.T) {
	generated := &control.Generated{Context: t.Context(), Active: true, ID: 7}
	derived, cancel := context.WithCancel(generated)
	defer cancel()
	if got := control.GeneratedIn(derived); got != generated {
		t.Errorf("during the INSERT it gives %v", got)
	}
	generated.Active = false
	if got := control.GeneratedIn(derived); got != nil {
		t.Errorf("afterwards it gives %v", got)
	}
}
