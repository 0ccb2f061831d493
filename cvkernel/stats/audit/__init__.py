"""Find the reasons why a plan's scores would mislead."""
