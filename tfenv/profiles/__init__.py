"""The catalog of releases, and the profiles that turn it into offers for a target. The facts are in tables/."""
