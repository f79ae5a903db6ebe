#pragma once

#include "link/setup.hpp"

namespace callsign::worker {

/// Judges by the extension, since other files in a command may be the program's data or output.
bool is_script(const std::string& word);

/// An existing program, as `--program 'train(rate: float)=python train.py'` registers it.
class Program {
 public:
  /// Throws BadFile.
  Program(const std::string& text, ExecutorSetup::Programs settings);

  const Signature& signature() const { return signature_; }
  const std::filesystem::path& directory() const { return directory_; }

  const Words& words() const { return words_; }

  /// The user's own scripts and executable that the command names.
  std::vector<std::filesystem::path> scripts() const;
  /// Whether the command is Python itself, with no flag that makes it ignore its environment.
  bool runs_python_directly() const;
  std::string build(const std::string& files_digest) const;

  /// Builds argv, and writes the arguments to `arguments_file` as JSON. Throws SignatureMismatch.
  Words command(const List& arguments, const std::filesystem::path& checkpoint_directory,
                const std::filesystem::path& arguments_file) const;

 private:
  /// Parses the signature at the start of `text`, and returns the offset of the command.
  std::size_t read_signature(const std::string& text);
  void require_executable() const;
  /// Leaves out each None that is its parameter's default.
  Dict by_key(const List& arguments) const;

  ExecutorSetup::Programs settings_;
  std::filesystem::path directory_;
  Signature signature_;
  /// Each parameter's name as it was written, perhaps with hyphens and dots.
  Words keys_;
  Words words_;
};

}  // namespace callsign::worker
