#include "core/net/sealed_box.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <string>

#include "core/base/error.h"

namespace holdfast {
namespace {

TEST(SealedBox, ItsRecipientReadsAnyText) {
  const BoxRecipient recipient;
  for (const std::string& text :
       {std::string(), std::string("a\0\xff", 3), std::string(999, 'x')}) {
    EXPECT_EQ(recipient.open(seal(text, recipient.public_key())), text);
  }
}

TEST(SealedBox, NobodyElseDoes) {
  const BoxRecipient recipient;
  const std::string box = seal("xxxxxxxx", recipient.public_key());
  EXPECT_THROW(BoxRecipient().open(box), Error);
  EXPECT_THAT(box, testing::Not(testing::HasSubstr("7878787878787878")));
  EXPECT_NE(seal("xxxxxxxx", recipient.public_key()).substr(64), box.substr(64));
}

TEST(SealedBox, AChangedOrCutBoxIsRefused) {
  const BoxRecipient recipient;
  const std::string box = seal("text", recipient.public_key());
  for (std::size_t place = 0; place < box.size(); ++place) {
    std::string changed = box;
    changed[place] = changed[place] == '0' ? '1' : '0';
    EXPECT_THROW(recipient.open(changed), Error) << place;
    EXPECT_THROW(recipient.open(box.substr(0, place)), Error) << place;
  }
}

TEST(SealedBox, NothingIsSealedToWhatIsNoPublicKey) {
  for (const std::string& key :
       {std::string(), std::string("abcd"), std::string(64, 'z'), std::string(64, '0')}) {
    EXPECT_THROW(seal("text", key), Error) << key;
  }
}

}  // namespace
}  // namespace holdfast
