"""What the controller and the workers both need from their process."""
