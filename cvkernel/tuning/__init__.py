"""Search over candidates: grids, sampling, racing, and the correction for picking the winner."""
