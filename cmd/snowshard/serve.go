package main

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"slices"
	"time"

	"github.com/go-sql-driver/mysql"
	"github.com/spf13/cobra"

	"github.com/snowshard/snowshard/configfile"
	"github.com/snowshard/snowshard/configfile/redisconfig"
	"github.com/snowshard/snowshard/internal/endpoint"
	"github.com/snowshard/snowshard/internal/fleet"
	"github.com/snowshard/snowshard/internal/sql/dialect"
	"github.com/snowshard/snowshard/internal/txn/session"
	"github.com/snowshard/snowshard/sharding"
)

// serveFlags say where the endpoint listens.
type serveFlags struct{ address, socket, certificate, key string }

func (a *app) serve() *cobra.Command {
	var (
		flags  serveFlags
		config endpoint.Config
	)
	cmd := &cobra.Command{
		Use:   "serve",
		Short: "Let any MySQL client use the fleet, as one database",
		Long: "Speak the MySQL protocol to the users of the config, who only read unless given write.\n" +
			"On SIGTERM it takes no more clients, and lets open transactions end.",
		Example: "  snowshard serve\n  snowshard serve --listen :3306 --tls-cert cert.pem --tls-key key.pem",
		Args:    cobra.NoArgs,
	}
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		file, err := a.config()
		switch {
		case err != nil:
			return err
		case file.Config.Driver != dialect.MySQLDriver:
			return usage("serve needs a fleet of MySQL or MariaDB; on SQLite, use snowshard sql")
		case len(file.Users) == 0:
			return usage("the config has no users, so nobody could log in; add users: [{name: …, password: …}]")
		case config.MaxConnections < 1 || config.LoginTimeout <= 0 || config.Drain < 0:
			return usage("--max-connections and --login-timeout must be above 0, and --drain not below it")
		}
		config.Users, config.Log = file.Users, slog.New(slog.NewTextHandler(a.errOut, &slog.HandlerOptions{Level: slog.LevelWarn}))
		config.TLS, err = flags.tls()
		if err != nil {
			return err
		}
		listener, err := flags.listen()
		if err != nil {
			return err
		}
		defer listener.Close()
		return a.serveOn(cmd.Context(), listener, file, config)
	}
	cmd.Flags().StringVar(&flags.address, "listen", "127.0.0.1:3307", "the address; any but loopback needs --tls-cert")
	cmd.Flags().StringVar(&flags.socket, "socket", "", "a Unix socket, in place of an address")
	cmd.Flags().StringVar(&flags.certificate, "tls-cert", "", "the certificate, in PEM")
	cmd.Flags().StringVar(&flags.key, "tls-key", "", "its private key, in PEM")
	cmd.Flags().IntVar(&config.MaxConnections, "max-connections", 2000, "the most clients at once")
	cmd.Flags().DurationVar(&config.LoginTimeout, "login-timeout", 10*time.Second, "how long a client has to log in")
	cmd.Flags().DurationVar(&config.Drain, "drain", 25*time.Second, "how long statements and transactions have to end after SIGTERM")
	cmd.MarkFlagsMutuallyExclusive("listen", "socket")
	return cmd
}

func (f serveFlags) tls() (*tls.Config, error) {
	if f.certificate == "" && f.key == "" {
		return nil, nil
	}
	pair, err := tls.LoadX509KeyPair(f.certificate, f.key)
	if err != nil {
		return nil, usage("%w; give --tls-cert and --tls-key a file in PEM each", err)
	}
	return &tls.Config{Certificates: []tls.Certificate{pair}}, nil
}

func (f serveFlags) listen() (net.Listener, error) {
	if f.socket != "" {
		return net.Listen("unix", f.socket)
	}
	address, err := net.ResolveTCPAddr("tcp", f.address)
	if err != nil {
		return nil, usage("%w; write --listen as 127.0.0.1:3307", err)
	}
	if !endpoint.IsLocal(address) && f.certificate == "" {
		return nil, usage("%s is not loopback, so rows would cross the network in the clear; add --tls-cert and --tls-key", f.address)
	}
	return net.ListenTCP("tcp", address)
}

func (a *app) serveOn(ctx context.Context, listener net.Listener, file configfile.File, config endpoint.Config) (err error) {
	file.Config.Logger = config.Log
	for _, network := range []string{"tcp", "unix"} {
		mysql.RegisterDialContext(network, session.Dialer(network))
	}
	opening := ctx
	if !slices.ContainsFunc(file.Users, func(u configfile.User) bool { return u.Write }) {
		opening = fleet.MustExist(ctx)
	}
	var clusters [2]*sharding.Cluster
	for i, options := range []string{"&clientFoundRows=false", "&clientFoundRows=true"} {
		own := file
		own.Config.Databases = slices.Clone(file.Config.Databases)
		overrideOptions(&own.Config, endpoint.DSNOptions+options)
		clusters[i], err = redisconfig.Open(opening, own)
		if err != nil {
			return err
		}
		defer func() { err = errors.Join(err, clusters[i].Close()) }()
	}
	config.ChangedRows, config.FoundRows = clusters[0].DB(), clusters[1].DB()
	e, err := endpoint.New(ctx, listener, config)
	if err != nil {
		return err
	}
	fmt.Fprintf(a.out, "Serving %s on %s\n", fleet.Of(config.ChangedRows).Dialect.Schema, listener.Addr())
	e.Serve(ctx)
	return nil
}
