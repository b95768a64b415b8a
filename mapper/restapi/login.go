package restapi

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"
)

// loginPause allows two refused logins in any 10 minutes.
const loginPause = 6 * time.Minute

// A Login guards the requests that send a password to an API which locks a client out after a few
// wrong ones. It is safe for concurrent use.
type Login struct {
	secrets []*Secret

	// turn protects the following fields. It is a channel, so that a wait for it can end with its context.
	turn chan struct{}
	// refusal is the last 401, and refused has the values of the secrets that got it.
	refusal     error
	refused     []string
	pausedUntil time.Time
}

// NewLogin returns the guard for a login with these secrets.
func NewLogin(secrets ...*Secret) *Login {
	return &Login{secrets: secrets, turn: make(chan struct{}, 1)}
}

// Do calls send, which must pass its error through [Secret.Classify]. Calls take turns, since all that
// are under way when a password expires would fail together.
//
// After a 401, Do returns that error and does not call send, for six minutes or until a secret changes.
// So a harness for package backendtest has to change the secret when its Break ends a 401.
func (l *Login) Do(ctx context.Context, send func() error) error {
	select {
	case l.turn <- struct{}{}:
		defer func() { <-l.turn }()
	case <-ctx.Done():
		return ctx.Err()
	}

	isPaused := time.Now().Before(l.pausedUntil)
	var values []string
	for _, secret := range l.secrets {
		if isPaused {
			secret.expire()
		}
		values = append(values, secret.Value())
	}
	if isPaused && slices.Equal(values, l.refused) {
		return fmt.Errorf("to avoid a lock-out, no login is tried until %s or until the secret changes: %w",
			l.pausedUntil.UTC().Format("15:04:05 MST"), l.refusal)
	}

	err := send()
	var reply *cleanError
	if errors.As(err, &reply) && reply.status == http.StatusUnauthorized {
		l.refusal = err
		l.refused = values
		l.pausedUntil = time.Now().Add(loginPause)
	}
	return err
}
