"""What every algorithm shares: from a call's arguments to C++, to checks, to a launch."""
