#pragma once

#include "link/setup.hpp"

namespace callsign::worker {

/// An existing program, as `--program 'train(rate: float)=python train.py'` registers it.
class Program {
 public:
  /// Throws BadFile.
  Program(const std::string& text, ExecutorSetup::Programs settings);

  const Signature& signature() const { return signature_; }
  const std::filesystem::path& directory() const { return directory_; }

  /// Of the scripts that the command names, as they are now. Throws BadFile if one is missing.
  std::string digest_scripts() const;
  std::string build(const std::string& scripts_digest) const;

  /// The words to execute. `scratch` is for a file of the arguments. Throws SignatureMismatch.
  Words command(const List& arguments, const std::filesystem::path& checkpoint_directory,
                const std::filesystem::path& scratch) const;

 private:
  /// Reads up to the command, and returns where that starts.
  std::size_t read_signature(const std::string& text);
  void require_executable() const;

  ExecutorSetup::Programs settings_;
  std::filesystem::path directory_;
  Signature signature_;
  /// Each parameter's name as it was written, perhaps with hyphens and dots.
  Words keys_;
  Words words_;
};

}  // namespace callsign::worker
