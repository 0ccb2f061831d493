"""How shortcuts are declared and matched, and the drivers that they share."""
