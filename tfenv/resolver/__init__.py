"""From a request and a target to a plan. Needs no network and changes nothing."""
