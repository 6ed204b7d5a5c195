package testserver

import (
	"fmt"
	"os/exec"
	"testing"
)

// Need treats a client as a missing server is treated, unless a command that shows its presence succeeds.
func Need(tb testing.TB, client, program string, args ...string) {
	tb.Helper()
	if err := exec.Command(program, args...).Run(); err != nil {
		check(tb, fmt.Errorf("%s %w: %w", client, errMissing, err))
	}
}
