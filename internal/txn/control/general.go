package control

import "context"

type generalKey struct{}

// WithGeneralPath has the statements of a context pass over the fast strategies, so that tests can compare the two.
func WithGeneralPath(ctx context.Context) context.Context {
	return context.WithValue(ctx, generalKey{}, true)
}

// General reports whether ctx derives from WithGeneralPath.
func General(ctx context.Context) bool { return ctx.Value(generalKey{}) != nil }
