"""Decision trees and rules on coded rows."""
