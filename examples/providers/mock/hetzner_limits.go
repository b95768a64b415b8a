package mock

// This file has Robot's quotas, and its lock-out after failed logins.

import (
	"net/http"
	"slices"
	"time"
)

// RobotQuotas has the requests that Robot allows in any hour, for each route.
var RobotQuotas = map[string]int{"GET /server": 200, "GET /server/{number}": 200, "GET /reset/{number}": 500}

// Robot blocks an address for lockOutTime, once that many logins have failed within that time.
const (
	lockOutLogins = 3
	lockOutTime   = 10 * time.Minute
)

type robotLimits struct {
	served       map[string][]time.Time // by route; nil while the quotas are off
	overQuota    int
	failedLogins []time.Time
	blockedUntil time.Time
}

// logIn reports whether a request gets in. While the address is blocked, no password is right.
func (l *robotLimits) logIn(passwordIsRight bool) bool {
	if time.Now().Before(l.blockedUntil) {
		return false
	}
	if passwordIsRight {
		return true
	}

	l.failedLogins = append(l.failedLogins, time.Now())
	if countWithin(l.failedLogins, lockOutTime) >= lockOutLogins {
		l.blockedUntil = time.Now().Add(lockOutTime)
	}
	return false
}

// rationed refuses the requests that exceed the quota of their route.
func (l *robotLimits) rationed(serve http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if l.served == nil {
			serve(w, r)
			return
		}
		if countWithin(l.served[r.Pattern], time.Hour) >= RobotQuotas[r.Pattern] {
			l.overQuota++
			refuseRobot(w, r, http.StatusTooManyRequests)
			return
		}
		l.served[r.Pattern] = append(l.served[r.Pattern], time.Now())
		serve(w, r)
	}
}

// countWithin counts the times, which are in order, that are less than span ago.
func countWithin(times []time.Time, span time.Duration) int {
	older, _ := slices.BinarySearchFunc(times, time.Now().Add(1-span), time.Time.Compare)
	return len(times) - older
}

// EnforceQuotas turns [RobotQuotas] on. A test that shortens the CCM's waits, to run on a real clock,
// would use them up.
func (a *HetznerAPI) EnforceQuotas() { a.set(func() { a.limits.served = map[string][]time.Time{} }) }

// OverQuota returns how many requests Robot has refused because a quota was used up.
func (a *HetznerAPI) OverQuota() (requests int) {
	a.set(func() { requests = a.limits.overQuota })
	return requests
}

// FailedLogins returns how many requests with a wrong password Robot has checked.
func (a *HetznerAPI) FailedLogins() (logins int) {
	a.set(func() { logins = len(a.limits.failedLogins) })
	return logins
}
