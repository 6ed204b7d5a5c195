package testserver

import (
	"os"
	"path/filepath"
	"testing"
)

// StopReplication lets the standby catch up, and then learn nothing more.
func (p *Pair) StopReplication(tb testing.TB) {
	tb.Helper()
	p.CatchUp(tb)
	run(tb, p.Standby, p.sql.promote)
	p.detached = Unfenced
}

// FailOver kills the primary and promotes a standby that no longer replicates, whatever it lacks.
func (p *Pair) FailOver(tb testing.TB) {
	tb.Helper()
	p.Primary.Kill()
	run(tb, p.Standby, p.sql.unfence)
	p.address.Redirect(p.Standby.Addr())
	p.Primary, p.Standby = p.Standby, p.Primary
}

// RestoreInPlace puts the backup's files under the server that it was taken from, which keeps its address and its identity.
func (b *Backup) RestoreInPlace(tb testing.TB) {
	tb.Helper()
	b.source.Kill()
	data := filepath.Join(b.source.dir, "data")
	check(tb, os.RemoveAll(data))
	check(tb, os.CopyFS(data, os.DirFS(filepath.Join(b.copy.dir, "data"))))
	b.source.Restart(tb)
}
