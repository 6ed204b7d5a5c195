package testserver

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"testing"
	"time"
)

// process is a server program with its folder and port.
type process struct {
	path  string
	args  []string
	ready string // what the program logs once it serves
	dir   string
	port  int

	cmd    *exec.Cmd
	exited <-chan struct{}
}

// Addr returns the server's host and port.
func (p *process) Addr() string { return net.JoinHostPort("127.0.0.1", strconv.Itoa(p.port)) }

// Kill sends SIGKILL and waits until the server is gone.
func (p *process) Kill() {
	if p.cmd != nil {
		_ = p.cmd.Process.Kill() // fails only if it has already exited
		<-p.exited
	}
}

// Restart kills the server if it is running, starts it on the same port and
// data, and waits until it is ready.
func (p *process) Restart(tb testing.TB) {
	tb.Helper()
	p.Kill()
	check(tb, p.run())
}

func (p *process) log() []byte {
	text, _ := os.ReadFile(filepath.Join(p.dir, "log")) // it only adds to a failure's message
	return text
}

func (p *process) remove() {
	p.Kill()
	_ = os.RemoveAll(p.dir) // a leftover in the temporary folder fails no test
}

// start runs the server on a free port. The port is below the range that the
// kernel gives to clients, so none of them takes it while the server is down.
func (p *process) start() error {
	var err error
	for range 100 {
		p.port = 12000 + rand.IntN(10000) // a Redis cluster also takes the port 10,000 higher
		var l net.Listener
		if l, err = net.Listen("tcp", p.Addr()); err == nil {
			l.Close()
			return p.run()
		}
	}
	return fmt.Errorf("no free port: %w", err)
}

// run watches the server's log rather than its port, where a stranger could answer.
func (p *process) run() error {
	log, err := os.Create(filepath.Join(p.dir, "log"))
	if err != nil {
		return err
	}
	defer log.Close()
	cmd := exec.Command(p.path, p.args...)
	cmd.Args = append(cmd.Args, "--port", strconv.Itoa(p.port))
	cmd.Dir, cmd.Stdout, cmd.Stderr = p.dir, log, log
	if p.exited, err = Spawn(cmd); err != nil {
		p.cmd = nil
		return err
	}
	p.cmd = cmd
	for timeout := time.After(2 * time.Minute); ; {
		text, err := os.ReadFile(log.Name())
		if err != nil || bytes.Contains(text, []byte(p.ready)) {
			return err
		}
		select {
		case <-p.exited:
			return fmt.Errorf("%s exited while starting:\n%s", p.path, p.log())
		case <-timeout:
			return fmt.Errorf("%s is still not ready:\n%s", p.path, text)
		case <-time.After(10 * time.Millisecond):
		}
	}
}

// Spawn starts cmd so that, on Linux, it dies with the test process. The channel
// is closed once cmd has exited and been waited for.
func Spawn(cmd *exec.Cmd) (exited <-chan struct{}, err error) {
	dieWithParent(cmd)
	started, done := make(chan error), make(chan struct{})
	go func() {
		// The kernel ties the child to the thread that started it, so keep that thread.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		defer close(done)
		err := cmd.Start()
		started <- err
		if err == nil {
			_ = cmd.Wait() // the outcome is in cmd.ProcessState
		}
	}()
	return done, <-started
}
