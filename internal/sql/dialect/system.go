package dialect

// System names the kind of server, as OpenTelemetry does.
func System(d Dialect) string {
	switch {
	case d.SQLite:
		return "sqlite"
	case d.MariaDB:
		return "mariadb"
	}
	return "mysql"
}
