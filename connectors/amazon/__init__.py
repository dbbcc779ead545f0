"""The orders in Amazon's "Request Your Data" export."""
