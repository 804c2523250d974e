"""What trees and rule ensembles share."""
