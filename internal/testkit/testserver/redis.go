package testserver

import "testing"

// Redis is a Redis server. It saves nothing unless told to: after SAVE, Restart
// brings it back from that snapshot.
type Redis struct{ process }

// StartRedis starts a server for this test alone, and removes it when the test ends.
func StartRedis(tb testing.TB, extraArgs ...string) *Redis {
	tb.Helper()
	path, err := find("Redis", "redis-server")
	check(tb, err)
	r := &Redis{process{
		path: path, dir: tb.TempDir(), ready: "Ready to accept connections",
		args: append([]string{"--bind", "127.0.0.1", "--save", ""}, extraArgs...),
	}}
	tb.Cleanup(r.Kill)
	check(tb, r.start())
	return r
}
