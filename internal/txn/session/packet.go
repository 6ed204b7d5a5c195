package session

import "github.com/snowshard/snowshard/internal/sql/refusal"

// fitPacket refuses a statement that its carried rows make too large for the server, which would close the connection.
func (l *link) fitPacket(st *Statement) error {
	if st.Carried == 0 {
		return nil
	}
	const argumentBytes = 16 // its type and length, or a number
	size, limit := len(st.SQL), l.endpoint.MaxPacket()
	for _, arg := range st.Args {
		text, _ := arg.Value.(string)
		bytes, _ := arg.Value.([]byte)
		size += argumentBytes + len(text) + len(bytes)
	}
	if size >= limit {
		return refusal.Size.Errorf("", "the rows that must be brought to database %s take %d bytes in one statement, "+
			"and its max_allowed_packet is %d; leave the largest column out of the statement, or raise that variable", l.database.Name, size, limit)
	}
	st.Binary = st.Binary || size > limit/2 // which the escapes of interpolateParams could double
	return nil
}
