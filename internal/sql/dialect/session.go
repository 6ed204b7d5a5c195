package dialect

// IsolationVariable is the name of the session's isolation level.
func (d Dialect) IsolationVariable() string {
	if d.product().hasVariable("transaction_isolation") {
		return "transaction_isolation"
	}
	return "tx_isolation"
}

// ReadOnlyTransaction returns the error that a server gives to a write in one.
func ReadOnlyTransaction() error {
	return serverError(1792, "25006", "Cannot execute statement in a READ ONLY transaction.")
}
