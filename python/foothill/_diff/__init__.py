"""`foothill diff`: what changed between two JSON reports."""
