"""What a quant would write with the peer libraries alone. Nothing here imports zipline_statarb."""
