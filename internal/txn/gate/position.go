package gate

import (
	"context"
	"database/sql"
	"slices"

	"github.com/snowshard/snowshard/internal/fleet"
	"github.com/snowshard/snowshard/internal/sql/dialect"
	"github.com/snowshard/snowshard/internal/sql/refusal"
)

// Position is a place in one server's binary log.
type Position struct {
	Databases   []string
	File, GTIDs string
	Offset      int64
}

// Positions reads each server's log position in one pause. It uses the pause's connections, so no other reader may share g.
func (g *Gate) Positions(ctx context.Context) (positions []Position, err error) {
	err = Retry(ctx, func() error {
		return g.During(ctx, func(p *Pause) (err error) {
			positions, err = p.positions(ctx, g.view.Dialect)
			return err
		})
	})
	if err != nil {
		return nil, err
	}
	return positions, nil
}

func (p *Pause) positions(ctx context.Context, d dialect.Dialect) ([]Position, error) {
	ctx, cancel := context.WithTimeout(ctx, maxPause)
	defer cancel()
	// Databases that share a server share a log, whose position is kept under the first of them.
	positions := make([]Position, len(p.servers))
	for i, server := range p.servers {
		first := &positions[slices.Index(p.servers, server)]
		first.Databases = append(first.Databases, p.Databases[i].Name)
	}
	errs := make([]error, len(positions))
	err := fleet.Each(p.Databases, func(i int, _ *fleet.Database) error {
		if positions[i].Databases != nil {
			errs[i] = positions[i].read(ctx, d, p.conns[i])
		}
		return errs[i]
	})
	switch {
	case slices.ContainsFunc(errs, dialect.IsDenied):
		return nil, refusal.Fleet.Errorf("", "to read log positions, the user needs REPLICATION CLIENT; grant it: %v", err)
	case err != nil:
		return nil, explain(err)
	}
	positions = slices.DeleteFunc(positions, func(at Position) bool { return at.Databases == nil })
	if i := slices.IndexFunc(positions, func(at Position) bool { return at.File == "" }); i >= 0 {
		return nil, refusal.Fleet.Errorf("", "the server of %s keeps no binary log; start it with --log-bin", positions[i].Databases[0])
	}
	return positions, nil
}

// read leaves File empty if the server keeps no log.
func (at *Position) read(ctx context.Context, d dialect.Dialect, conn *sql.Conn) error {
	end, err := d.Status().LogEnd(ctx, conn)
	at.File, at.Offset, at.GTIDs = end.File, end.Offset, end.GTIDs
	return err
}
