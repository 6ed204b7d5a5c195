package endpoint

import (
	"errors"
	"net"
	"os"
	"time"
)

// socket is a client's connection, beneath any TLS. It keeps the time limits once the client has logged in.
type socket struct {
	net.Conn
	loggedIn bool
	// onSilence, if set, is called once, when nothing has come for restAfter.
	onSilence func()
	// These count bytes.
	read, written int
}

func (s *socket) Read(p []byte) (int, error) {
	if s.onSilence != nil {
		n, err := s.readWithin(p, restAfter)
		if !errors.Is(err, os.ErrDeadlineExceeded) {
			return n, err
		}
		s.onSilence()
		s.onSilence = nil
	}
	return s.readWithin(p, idleTimeout)
}

func (s *socket) readWithin(p []byte, limit time.Duration) (int, error) {
	if s.loggedIn {
		if err := s.SetReadDeadline(time.Now().Add(limit)); err != nil {
			return 0, err
		}
	}
	n, err := s.Conn.Read(p)
	s.read += n
	return n, err
}

func (s *socket) Write(p []byte) (int, error) {
	if s.loggedIn {
		if err := s.SetWriteDeadline(time.Now().Add(writeTimeout)); err != nil {
			return 0, err
		}
	}
	s.written += len(p)
	return s.Conn.Write(p)
}
