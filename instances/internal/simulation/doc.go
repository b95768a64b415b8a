// Package simulation has only tests. They play random schedules under Kubernetes' own controllers,
// once with our adapter and once with a plain one. docs/dev/simulation.md has the method and the results.
//
// A seed is drawn (draw_test.go) into a schedule (schedule_test.go), which says what is true of each
// server at any time, and what the API shows of it. A world (world_test.go) plays the schedule, and
// records each request and each change of a Node. Afterwards two referees read that record:
// safety_test.go looks for what must never happen, and timeliness_test.go for what came too late.
// Neither asks the adapter for its reasons.
package simulation
