package operator

// Label names the strategy of its operator in a plan, and adds nothing when it runs.
type Label struct {
	Operator
	Text string
}

// Describe implements Operator.
func (l Label) Describe() (Description, error) { return describeAll(l.Text, l.Operator) }
