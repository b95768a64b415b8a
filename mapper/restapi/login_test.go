package restapi_test

import (
	"context"
	"errors"
	"net/http"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/instancekit/instancekit/mapper/restapi"
)

func TestARefusedLoginIsPaused(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		secret, path := secretFile(t, "hunter2")
		login := restapi.NewLogin(secret)

		// expect tries five logins at once, and counts those that are sent.
		expect := func(when string, status, want int) {
			t.Helper()
			var sent int
			var group sync.WaitGroup
			for range 5 {
				group.Go(func() {
					err := login.Do(t.Context(), func() error {
						sent++
						time.Sleep(time.Second)
						refusal := errors.New("refused " + secret.Value())
						return secret.Classify(&http.Response{StatusCode: status}, refusal)
					})
					if err == nil || !strings.HasSuffix(err.Error(), "refused [token]") {
						t.Errorf("%s: got %v, want the refusal", when, err)
					}
				})
			}
			group.Wait()
			if sent != want {
				t.Errorf("%s: %d logins were sent, want %d", when, sent, want)
			}
		}

		expect("an outage", http.StatusInternalServerError, 5)
		expect("a stale password", http.StatusUnauthorized, 1)
		time.Sleep(5 * time.Minute)
		expect("after 5 minutes", http.StatusUnauthorized, 0)
		time.Sleep(time.Minute)
		expect("after 6 minutes", http.StatusUnauthorized, 1)
		write(t, path, "hunter3")
		expect("another password", http.StatusUnauthorized, 1)
	})
}

func TestAWaitForALoginEndsWithItsContext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		login := restapi.NewLogin()
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()

		err := login.Do(t.Context(), func() error { return login.Do(ctx, func() error { return nil }) })
		if !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("got %v, want the context's error", err)
		}
	})
}
