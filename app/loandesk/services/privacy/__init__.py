"""Use cases that remove or retain personal data: erasure, retention and legal holds."""
