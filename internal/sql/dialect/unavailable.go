package dialect

// IsUnavailable reports that a server turned a connection away for the time being. It is out of
// connections (1040, 1203, 1226), memory or threads (1041, 1135), lost the handshake (1043, 1158
// to 1161), has not joined its cluster (1047), or is in offline mode (3032).
func IsUnavailable(err error) bool {
	return is(err, "", 1040, 1041, 1043, 1047, 1135, 1158, 1159, 1160, 1161, 1203, 1226, 3032)
}

// IsUnknownSchema reports that a statement named a schema which does not exist. A user
// who could not see it if it did is denied access instead.
func IsUnknownSchema(err error) bool { return is(err, "", 1049) }
