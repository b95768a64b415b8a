package mapper

import "sync/atomic"

// A generation orders the events of one mapper: look-ups, reads, lists and invalidations. Times
// would not do, because "began after" must be exact and two readings of a clock can be equal.
type generation uint64

// A counter hands out generations, from 1.
type counter struct{ last atomic.Uint64 }

func (c *counter) next() generation { return generation(c.last.Add(1)) }
