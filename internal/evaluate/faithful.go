package evaluate

// checkFaithful says whether the server got the work that was recorded.
func (r review) checkFaithful(seen Evidence) {
	f := &r.Fidelity
	f.UnfaithfulReasons = union([]string{}, seen.Unfaithful)
	if len(f.UnfaithfulReasons) > 0 {
		f.Faithful = new(false)
	}
}
