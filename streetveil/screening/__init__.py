"""Screens camera-trap and drone archives for identifiable people, and builds their release."""
