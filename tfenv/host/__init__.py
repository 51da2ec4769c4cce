"""What a machine is: probes for this one, and the Target that stands for any."""
