package mapper

import "time"

// recent is a map that forgets. An entry stays for at least life after its last put,
// and for at most three times that. Whole generations are dropped at once, so
// forgetting needs no scan and no goroutine, and gives the memory back.
type recent[K comparable, V any] struct {
	life       time.Duration
	since      time.Time
	young, old map[K]V
}

// age must be called before put, for the entry to get its full life.
func (r *recent[K, V]) age(now time.Time) {
	if now.Sub(r.since)/2 >= r.life {
		r.young = nil
	}
	r.resume(now)
}

// resume ends a time in which there were puts but no calls to age.
func (r *recent[K, V]) resume(now time.Time) {
	if now.Sub(r.since) >= r.life {
		r.young, r.old, r.since = nil, r.young, now
	}
}

func (r *recent[K, V]) get(key K) (V, bool) {
	value, ok := r.young[key]
	if !ok {
		value, ok = r.old[key]
	}
	return value, ok
}

func (r *recent[K, V]) put(key K, value V) {
	if r.young == nil {
		r.young = map[K]V{}
	}
	r.young[key] = value
}

func (r *recent[K, V]) remove(key K) {
	delete(r.young, key)
	delete(r.old, key)
}
