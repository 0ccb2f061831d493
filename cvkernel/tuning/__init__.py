"""Search over candidates: grids, racing, and the correction for picking the winner."""
