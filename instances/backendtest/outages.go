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

var failingStatuses = []int{http.StatusUnauthorized, http.StatusForbidden, http.StatusTooManyRequests, http.StatusInternalServerError}

// whileBroken runs check on the error of every read, under each status.
func (s *suite[S]) whileBroken(statuses []int, check func(error) error) error {
	if s.h.Break == nil {
		return notChecked("the harness has no Break")
	}
	ids, err := s.create(s.name)
	if err != nil {
		return err
	}
	for _, status := range statuses {
		restore := s.h.Break(status)
		err := s.eachRead(ids[0], s.name, func(_ []S, err error) error { return check(err) })
		if restore(); err != nil {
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
	if !s.h.Throttles {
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
	if s.h.Secret == "" {
		return notChecked("the harness has no Secret")
	}
	return s.whileBroken(failingStatuses, func(err error) error {
		if strings.Contains(fmt.Sprintf("%+v", err), s.h.Secret) {
			return fmt.Errorf("its error has the secret: %w", err)
		}
		return nil
	})
}

func (s *suite[S]) contexts() error {
	ids, err := s.create(s.name)
	if err != nil {
		return err
	}
	byID, byName, list := s.reads(ids[0], s.name)
	within := func(d time.Duration, situation string) error {
		for _, r := range []read[S]{byID, byName, list} {
			ctx, cancel := context.WithTimeout(s.ctx, d)
			_, err := guarded(d+10*time.Second, func() ([]S, error) { return r.call(ctx) })
			if cancel(); err == nil || errors.Is(err, errNoAnswer) || errors.Is(err, mapper.ErrNotFound) {
				return fmt.Errorf("%s: %s must return the context's error, and gave: %w", situation, r.method, orNone(err))
			}
		}
		return nil
	}
	if err := within(0, "with a context that has ended"); err != nil || s.h.Hang == nil {
		return err
	}
	defer s.h.Hang()()
	return within(50*time.Millisecond, "while the API hangs")
}
