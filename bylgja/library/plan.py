from bylgja.library.urls import library_requests, plan

__all__ = ["library_requests", "plan"]
