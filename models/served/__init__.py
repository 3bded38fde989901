"""What joins the networks to the engine: training from sessions, and serving from checkpoints."""
