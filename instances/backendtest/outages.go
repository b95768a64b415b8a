package backendtest

// The rules about an API that fails.

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/instancekit/instancekit/mapper"
)

var failingStatuses = []int{
	http.StatusUnauthorized,
	http.StatusForbidden,
	http.StatusTooManyRequests,
	http.StatusInternalServerError,
}

// whileBroken runs check on the error of every read, under each status.
func (s *suite[S]) whileBroken(statuses []int, check func(error) error) error {
	if s.harness.Break == nil {
		return notChecked("the harness has no Break")
	}
	m, err := s.create(s.name)
	if err != nil {
		return err
	}

	for _, status := range statuses {
		restore := s.harness.Break(status)
		err := s.eachRead(m, func(_ []S, err error) error { return check(err) })
		restore()
		if err != nil {
			return fmt.Errorf("while the API answers %d: %w", status, err)
		}
	}
	return nil
}

func (s *suite[S]) failures() error {
	return s.whileBroken(failingStatuses, func(err error) error {
		if err == nil || errors.Is(err, mapper.ErrNotFound) {
			return fmt.Errorf("it must return the failure, and gave: %w", orNone(err))
		}
		return nil
	})
}

func (s *suite[S]) throttling() error {
	if !s.harness.Throttles {
		return notChecked("the harness does not claim Throttles")
	}
	return s.whileBroken([]int{http.StatusTooManyRequests}, func(err error) error {
		if !errors.Is(err, mapper.ErrThrottled) {
			return fmt.Errorf("it must wrap the error with mapper.Throttled, and gave: %w", orNone(err))
		}
		return nil
	})
}

func (s *suite[S]) secrets() error {
	if s.harness.Secret == "" {
		return notChecked("the harness has no Secret")
	}
	return s.whileBroken(failingStatuses, func(err error) error {
		if strings.Contains(fmt.Sprintf("%+v", err), s.harness.Secret) {
			return fmt.Errorf("its error has the secret: %w", err)
		}
		return nil
	})
}

func (s *suite[S]) contexts() error {
	m, err := s.create(s.name)
	if err != nil {
		return err
	}

	if err := s.readsEndAfter(0, m); err != nil {
		return fmt.Errorf("with a context that has ended: %w", err)
	}
	if s.harness.Hang == nil {
		return nil
	}

	restore := s.harness.Hang()
	defer restore()
	if err := s.readsEndAfter(50*time.Millisecond, m); err != nil {
		return fmt.Errorf("while the API hangs: %w", err)
	}
	return nil
}

// readsEndAfter checks that every read fails when its context ends.
func (s *suite[S]) readsEndAfter(timeout time.Duration, m machine) error {
	const grace = 10 * time.Second
	for _, r := range s.reads(m) {
		ctx, cancel := context.WithTimeout(s.ctx, timeout)
		_, err := guarded(timeout+grace, func() ([]S, error) { return r.call(ctx) })
		cancel()
		if err == nil || errors.Is(err, errNoAnswer) || errors.Is(err, mapper.ErrNotFound) {
			return fmt.Errorf("%s must return the context's error, and gave: %w; if it passes the context on, "+
				"check that your mock returns that error", r.method, orNone(err))
		}
	}
	return nil
}
