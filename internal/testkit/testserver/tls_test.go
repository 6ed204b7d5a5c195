package testserver_test

import (
	"errors"
	"testing"

	"github.com/go-sql-driver/mysql"

	"github.com/snowshard/snowshard/internal/testkit/testserver"
)

func TestServersOfferNoTLS(t *testing.T) {
	testserver.Each(t, func(t *testing.T, k testserver.Kind) {
		if err := k.Open(t, k.NewDatabase(t)+"&tls=skip-verify").Ping(); !errors.Is(err, mysql.ErrNoTLS) {
			t.Errorf("got %v", err)
		}
	}, testserver.MySQL, testserver.MariaDB)
}
