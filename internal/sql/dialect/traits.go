package dialect

import "math"

// Grammar is how a product reads a statement, where the products differ.
type Grammar struct {
	// AliasInWhere is set if a WHERE or an ON can use an alias of the select list.
	AliasInWhere bool
	// HavingPrefersAlias is set if a name in HAVING that is both an alias and an ungrouped column means the alias.
	HavingPrefersAlias bool
	// OnSeesAllTables is set if an ON can name tables outside its own join.
	OnSeesAllTables bool
	// CTEsSeeLaterOnes is set if a CTE can name any other of its WITH clause.
	CTEsSeeLaterOnes bool
	// UsingKeepsPlaces is set if a star shows the columns of USING where the left table has them, rather than first.
	UsingKeepsPlaces bool
	// NegativeLimit is set if a LIMIT below zero means no limit.
	NegativeLimit bool
	// HasInformationSchema is set if there are SHOW, DESCRIBE and the views behind them.
	HasInformationSchema bool
	// MaxLabel is the number of bytes at which the name of a result's column is cut.
	MaxLabel int
}

// Transactions is what a product's transactions can do.
type Transactions struct {
	// HasXA is set if there is two-phase commit.
	HasXA bool
	// TrustsOnePhase is set if XA COMMIT … ONE PHASE is durable. With a binary log MariaDB
	// acknowledges it before it is, and after a crash lists the branch as prepared, which a
	// resolver would roll back. There a branch never leaves its open connection, so its owner
	// can prepare and commit it with no decision.
	TrustsOnePhase bool
	// MislaysBranches is a fault of MariaDB. If XA COMMIT arrives just as the branch's own
	// connection closes, the server answers that it is done and drops the XID from XA RECOVER,
	// but leaves the branch prepared until its next restart.
	MislaysBranches bool
	// DDLCommits is set if DDL ends the transaction that it runs in.
	DDLCommits bool
	// HasProcedures is set if a statement can call one, which may end the transaction too.
	HasProcedures bool
	// StacksSavepoints is set if a savepoint hides, rather than replaces, one of the same name.
	StacksSavepoints bool
	// LocksMissingTables is set if a write that finds no table may keep the name locked until its transaction ends.
	LocksMissingTables bool
}

// Preparing is what goes wrong with a product's prepared statements.
type Preparing struct {
	// RemembersArgumentTypes is set if one goes on converting its arguments to the types that its columns once had.
	RemembersArgumentTypes bool
	// LosesOuterColumns is set if its second run gives 1054 for a column of carried rows, or of a union, that a correlated subquery names.
	LosesOuterColumns bool
	// LosesNestedArguments is set if an argument within a nested CTE may not be bound.
	LosesNestedArguments bool
}

var (
	serverGrammar = Grammar{HavingPrefersAlias: true, HasInformationSchema: true, MaxLabel: 255}
	sqliteGrammar = Grammar{
		AliasInWhere: true, OnSeesAllTables: true, CTEsSeeLaterOnes: true, UsingKeepsPlaces: true, NegativeLimit: true, MaxLabel: math.MaxInt,
	}
)

// Grammar returns the product's.
func (d Dialect) Grammar() Grammar {
	if d.SQLite {
		return sqliteGrammar
	}
	return serverGrammar
}

// Transactions returns the product's.
func (d Dialect) Transactions() Transactions {
	if d.SQLite {
		return Transactions{TrustsOnePhase: true, StacksSavepoints: true}
	}
	return Transactions{
		HasXA: true, DDLCommits: true, HasProcedures: true,
		TrustsOnePhase: !d.MariaDB, MislaysBranches: d.MariaDB, LocksMissingTables: d.MariaDB,
	}
}

// Preparing returns the product's.
func (d Dialect) Preparing() Preparing {
	return Preparing{RemembersArgumentTypes: !d.SQLite && !d.MariaDB, LosesOuterColumns: d.MariaDB, LosesNestedArguments: !d.SQLite}
}
